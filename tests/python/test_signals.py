import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import weft

STEPS = 1000


@contextlib.contextmanager
def alarms(handler: Callable[..., object], interval: float = 0) -> Iterator[None]:
    before = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.01, interval)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def products(x: weft.Tensor) -> weft.Tensor:
    y = x
    for _ in range(STEPS):
        y = y @ x
    return y


def endless_call(finished: weft.Tensor) -> Callable[[], object]:
    """A call that stays in C++ for minutes, and then sets `finished`."""

    def work(x: weft.Tensor) -> None:
        finished.copy_(products(x).sum() + 1)

    compiled, x = weft.compile(work), weft.zeros((1500, 1500))
    compiled.plan(x)
    return lambda: compiled(x)


def test_ctrl_c_stops_a_compiled_function() -> None:
    finished = weft.zeros(())
    call = endless_call(finished)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT]).start()
            call()
    finally:
        signal.signal(signal.SIGINT, before)
    assert finished.item() == 0


def test_a_handler_may_use_weft_and_cancels_only_by_raising() -> None:
    finished, sums = weft.zeros(()), []
    call, double = endless_call(finished), weft.compile(lambda x: x * 2)

    def handler(*_: object) -> None:
        sums.append(double(weft.ones(2)).sum().item())
        if len(sums) == 3:
            raise TimeoutError

    with pytest.raises(TimeoutError), alarms(handler, interval=0.05):
        call()
    assert sums[:3] == [4, 4, 4]
    assert finished.item() == 0


def test_ctrl_c_stops_a_backward_pass() -> None:
    reached = []

    class Start(weft.Op):
        def outputs(self, specs: list[weft.Spec]) -> weft.Spec:
            return specs[0]

        def definition(self, inputs: list[weft.Tensor]) -> weft.Tensor:
            return inputs[0] * 1

        def backward(self, inputs: object, outputs: object, grads: list[weft.Tensor]) -> object:
            reached.append(True)
            return grads[0]

    # Views cost nothing in the forward pass, but the gradient of each is as large as `x`.
    x = weft.zeros(1 << 22, requires_grad=True)
    start = weft.apply(Start(), [x])[0]
    loss = weft.stack([start[i] for i in range(10 * STEPS)]).sum()
    with pytest.raises(KeyboardInterrupt), alarms(signal.default_int_handler):
        weft.backward(loss)
    assert not reached


def test_ctrl_c_stops_the_wait_for_another_threads_trace() -> None:
    started, may_finish = threading.Event(), threading.Event()

    def slow(x: weft.Tensor) -> weft.Tensor:
        started.set()
        may_finish.wait()
        return x + 1

    compiled, x = weft.compile(slow), weft.ones(1)
    tracer = threading.Thread(target=compiled, args=[x])
    tracer.start()
    started.wait()
    try:
        with pytest.raises(KeyboardInterrupt), alarms(signal.default_int_handler):
            compiled(x)
    finally:
        may_finish.set()
        tracer.join()
    assert compiled(x).tolist() == [2]


def time_out(number: int, frame: object) -> None:
    raise TimeoutError


def time_out_with_args(*_: object) -> None:
    raise TimeoutError


@pytest.mark.parametrize("handler", [time_out, time_out_with_args])
def test_a_handlers_error_is_no_failure_of_a_traced_rule(handler: Callable[..., None]) -> None:
    signals = [signal.SIGUSR1]

    class Twice(weft.Op):
        def outputs(self, specs: list[weft.Spec]) -> weft.Spec:
            return specs[0]

        def definition(self, inputs: list[weft.Tensor]) -> weft.Tensor:
            return inputs[0] * 2

        def backward(self, inputs: object, outputs: object, grads: list[weft.Tensor]) -> object:
            if signals:
                signal.raise_signal(signals.pop())
            return grads[0] * 2

    compiled = weft.compile(lambda x: weft.apply(Twice(), [x])[0].sum())
    x = weft.ones(2, requires_grad=True)
    before = signal.signal(signal.SIGUSR1, handler)
    try:
        with pytest.raises(TimeoutError):
            compiled(x)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert weft.backward(compiled(x))[x].tolist() == [2, 2]


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_reading_an_argument_does_not_rename_an_interrupt(error: type[BaseException]) -> None:
    def tensors() -> Iterator[weft.Tensor]:
        yield weft.ones(1)
        raise error

    with pytest.raises(error):
        weft.cat(tensors())


def test_a_checkpoint_does_not_rename_an_interrupt(tmp_path: Path) -> None:
    interrupts: list[type[BaseException]] = []

    def factor(step: int) -> float:
        if step == 0 and interrupts:
            raise interrupts.pop()
        return 1

    sgd = weft.optim.SGD([weft.ones(1, requires_grad=True)], lr=1)
    schedule = weft.optim.LambdaLR(sgd, factor)
    weft.save_checkpoint(tmp_path / "run", schedules=[schedule])
    schedule.step()
    interrupts.append(KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        weft.load_checkpoint(tmp_path / "run", schedules=[schedule])
    assert schedule.step_count() == 1
