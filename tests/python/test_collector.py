"""Reference cycles through the Python objects that weft holds are freed, and nothing else is."""

import functools
import gc
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import weft
from weft import optim, tile


class Scale(weft.Op):
    def __init__(self, owner: "Owner") -> None:
        self.owner = owner

    def outputs(self, specs: list[weft.Spec]) -> weft.Spec:
        return specs[0]

    def cpu(self, inputs: list[weft.Tensor], outputs: list[weft.Tensor]) -> None:
        outputs[0].copy_(inputs[0] * self.owner.factor)

    def backward(self, inputs: object, outputs: object, grads: list[weft.Tensor]) -> weft.Tensor:
        return self.owner.scale(grads[0])


class Owner:
    def __init__(self) -> None:
        self.factor = 3
        self.x = weft.ones(2, requires_grad=True)
        self.held: Any = None

    def scale(self, x: weft.Tensor) -> weft.Tensor:
        return weft.apply(Scale(self), [x])[0]

    def descend(self, update: optim.Update) -> None:
        update.parameter.sub_(update.gradient * self.factor)


def results(owner: Owner) -> object:
    y = owner.scale(owner.x)
    return y, y * y, (y + 1).sum()


def gradients(owner: Owner) -> object:
    return weft.backward((owner.scale(owner.x) ** 2).sum(), create_graph=True)


def compiled_function(owner: Owner) -> object:
    compiled = weft.compile(owner.scale)
    weft.backward(compiled(owner.x).sum())
    return compiled, compiled(owner.x), compiled.plan(owner.x)


def captured_result(owner: Owner) -> object:
    y = owner.scale(owner.x)
    compiled = weft.compile(lambda x: x * y)
    return compiled, compiled(owner.x)


def wrapped_function(owner: Owner) -> object:
    return functools.wraps(owner.scale)(weft.compile(owner.scale))


def optimizer(owner: Owner) -> optim.Optimizer:
    made = optim.Optimizer()
    made.add_group([owner.x], optim.Rule(lr=1, update=owner.descend))
    return made


def compiled_step(owner: Owner) -> object:
    made = optimizer(owner)
    step = weft.compile(lambda: made.step(weft.backward(owner.x.sum())))
    step()
    return step, optim.StepLR(made, 1)


def rule_in_built_in_optimizer(owner: Owner) -> object:
    made = optim.SGD([weft.ones(1, requires_grad=True)], lr=1)
    optim.Optimizer.add_group(made, [owner.x], optim.Rule(lr=1, update=owner.descend))
    return made


def schedule(owner: Owner) -> optim.LambdaLR:
    return optim.LambdaLR(optim.SGD([owner.x], lr=1), lambda step: owner.factor**step)


def elementwise(owner: Owner) -> weft.Elementwise:
    return weft.elementwise(lambda x: x * owner.factor, lambda x, y, grad: grad * owner.factor)


def kernel(owner: Owner) -> tile.Kernel:
    def fill(y: tile.Out) -> None:
        y.store([0], tile.zeros([2], y.tile_dtype) + owner.factor)

    return tile.Kernel("fill", fill)


@pytest.mark.parametrize(
    "make",
    [
        results,
        gradients,
        compiled_function,
        captured_result,
        wrapped_function,
        optimizer,
        compiled_step,
        rule_in_built_in_optimizer,
        schedule,
        elementwise,
        kernel,
    ],
)
def test_a_cycle_is_freed_once_nothing_else_leads_to_it(make: Callable[[Owner], object]) -> None:
    owner = Owner()
    owner.held = held = make(owner)
    # The collector does not track arrays, so this one goes only when `owner` is really freed.
    marker = owner.marker = np.zeros(1)  # type: ignore[attr-defined]
    alive = weakref.ref(marker)
    del owner, marker
    gc.collect()
    assert alive() is not None
    del held
    gc.collect()
    assert alive() is None


def test_functions_work_for_as_long_as_their_holders_live() -> None:
    owner = Owner()
    x, y = owner.x, weft.zeros(2)
    made = optimizer(owner), schedule(owner), elementwise(owner), kernel(owner)
    del owner
    gc.collect()
    made[0].step(weft.backward(made[2](x).sum()))
    assert x.tolist() == [-8, -8]
    made[1].step()
    assert made[1].step_count() == 1
    made[3].launch(1, y)
    assert y.tolist() == [3, 3]


def test_an_optimizer_may_be_its_own_rule() -> None:
    class Plain(optim.Optimizer):
        def update(self, update: optim.Update) -> None:
            pass

    plain, marker = Plain(), np.zeros(1)
    alive = weakref.ref(marker)
    plain.add_group([weft.from_dlpack(marker)], optim.Rule(lr=1, update=plain.update))
    del plain, marker
    gc.collect()
    assert alive() is None


@pytest.mark.parametrize("wrap", [lambda function: function, weft.compile])
def test_a_graph_that_outlives_the_cycle_keeps_its_ops(wrap: Callable[[Any], Any]) -> None:
    owner = Owner()
    x, scale = owner.x, wrap(owner.scale)
    owner.held = scale, scale(x)
    loss = owner.held[1].sum()
    del owner, scale
    gc.collect()
    assert weft.backward(loss)[x].tolist() == [3, 3]


def test_a_graph_that_only_a_plan_holds_keeps_its_ops() -> None:
    owner = Owner()
    x = owner.x
    owner.held = owner.scale(x)
    reader = weft.compile(lambda: weakly().held.sum())  # type: ignore[union-attr]
    weakly = weakref.ref(owner)
    reader()
    del owner
    gc.collect()
    assert weft.backward(reader())[x].tolist() == [3, 3]


def test_a_finalizer_may_rescue_a_graph() -> None:
    rescued = []

    class Rescuer(Owner):
        def __del__(self) -> None:
            rescued.append(self.held.sum())

    owner = Rescuer()
    x = owner.x
    owner.held = owner.scale(x)
    del owner
    gc.collect()
    assert weft.backward(rescued[0])[x].tolist() == [3, 3]


def test_collections_do_not_disturb_another_threads_passes() -> None:
    owner, found = Owner(), []

    def train() -> None:
        for _ in range(200):
            owner.held = (owner.scale(owner.x) * owner.x).sum()
            found.append(weft.backward(owner.held)[owner.x].tolist())

    thread = threading.Thread(target=train)
    thread.start()
    for _ in range(10):
        gc.collect()
    thread.join()
    assert found == [[6, 6]] * 200


def test_a_long_graph_takes_no_stack() -> None:
    owner = Owner()
    owner.held = owner.scale(owner.x)
    for _ in range(20_000):
        owner.held = owner.held.T
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None
