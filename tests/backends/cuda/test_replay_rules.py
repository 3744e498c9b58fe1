from rushlight._backends.cuda import replay_rules

GIB = 2**30


def replayed(runs):
    history, answers = None, []
    for addresses in runs:
        history = replay_rules.after(history, dict(enumerate(addresses)))
        answers.append(replay_rules.is_replayed(history, 10, 0, GIB))
    return answers, history.moving


def test_a_plan_is_replayed_from_its_second_run():
    assert replayed([(1, 2)] * 3) == ([False, True, True], set())


def test_an_operand_that_moves_delays_replay_once():
    assert replayed([(1, 2), (1, 3), (1, 4), (1, 2)]) == ([False, False, True, True], {1})


def test_a_frozen_address_is_never_used_after_it_changes():
    assert replayed([(1, 2), (1, 2), (5, 2), (5, 2)]) == ([False, True, False, True], {0})


def test_short_plans_and_large_arenas_are_launched_directly():
    history = replay_rules.after(replay_rules.after(None, {}), {})
    assert replay_rules.is_replayed(history, 4, GIB, 16 * GIB)
    assert not replay_rules.is_replayed(history, 3, GIB, 16 * GIB)
    assert not replay_rules.is_replayed(history, 4, GIB + 1, 16 * GIB)
