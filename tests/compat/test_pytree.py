import collections

from torch.utils import _pytree as theirs

from rushlight.compat import _pytree as ours


def test_the_standard_containers_have_pytorchs_leaves():
    tree = [collections.deque([1, (2, 3)], 5), collections.defaultdict(list, a={"b": 4})]
    assert ours.tree_leaves(tree) == theirs.tree_leaves(tree) == [1, 2, 3, 4]
    assert repr(ours.tree_map(str, tree)) == repr(theirs.tree_map(str, tree))
