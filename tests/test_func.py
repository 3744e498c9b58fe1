from nn_parity import agree
from oracle import both_refuse


def test_tensors_may_come_in_several_dicts():
    def program(library):
        given = {"weight": library.eye(2)}, {"bias": library.ones(2)}
        return library.func.functional_call(library.nn.Linear(2, 2), given, library.rand(2))

    agree(program)


def test_a_name_may_come_only_once():
    def program(library):
        given = [{"bias": library.ones(2)}] * 2
        library.func.functional_call(library.nn.Linear(2, 2), given, library.ones(2))

    both_refuse(program)
