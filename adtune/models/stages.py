"""Cutting a model in two, so that the output of its frozen part can be computed once."""

from torch import Tensor, fx, nn

from adtune.errors import InputError


def split_stages(model: nn.Module, method: str, trained_stages: int) -> tuple[nn.Module, nn.Module]:
    """Two modules that together equal ``model.method``; the second has the last ``trained_stages``.

    A stage is a top-level layer or block that has parameters. Lists of blocks count block by block.
    """
    if trained_stages == 0:
        return _Method(model, method), nn.Identity()
    refusal = InputError(
        f"This backbone cannot be cut before its last {trained_stages} stages. "
        "Choose another 'trained_stages'; 0 always works."
    )
    try:
        nodes = list(_StageTracer(method).trace(model).nodes)
    except (fx.proxy.TraceError, TypeError, RuntimeError) as error:
        raise refusal from error
    stages = [
        position
        for position, node in enumerate(nodes)
        if node.op == "call_module" and list(model.get_submodule(node.target).parameters())
    ]
    if trained_stages >= len(stages):
        return nn.Identity(), _Method(model, method)
    cut = stages[-trained_stages]
    early, late = nodes[:cut], nodes[cut:]
    crossing = [node for node in early if not set(node.users).isdisjoint(late)]
    if len(crossing) != 1:
        raise refusal
    inputs = next(node for node in early if node.op == "placeholder")
    body = [node for node in early if node.op != "placeholder"]
    return _part(model, inputs, body, crossing[0]), _part(model, crossing[0], late[:-1], late[-1].args[0])


class _Method(nn.Module):
    def __init__(self, model: nn.Module, method: str) -> None:
        super().__init__()
        self.model, self.method = model, method

    def forward(self, x: Tensor) -> Tensor:
        return getattr(self.model, self.method)(x)


class _StageTracer(fx.Tracer):
    def __init__(self, method: str) -> None:
        super().__init__()
        self.traced_func_name = method

    def create_args_for_root(self, root_fn, is_module, concrete_args=None):  # type: ignore[no-untyped-def]
        # Optional arguments, such as an attention mask, keep their defaults.
        return super().create_args_for_root(lambda model, x: root_fn(model, x), is_module)

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return type(module) is not nn.Sequential


def _part(model: nn.Module, first: fx.Node, body: list[fx.Node], last: fx.Node) -> nn.Module:
    graph = fx.Graph()
    copies = {first: graph.placeholder("x")}
    for node in body:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[last])
    return fx.GraphModule(model, graph)
