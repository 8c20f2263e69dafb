"""Fits a wave with a network whose activation is a custom op, on data that NumPy owns."""

import numpy as np
import weft
from weft import nn, tile

snake = weft.elementwise("snake", lambda x, a: x + tile.square(tile.sin(a * x)) / a)


class Network(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(1, width)
        self.frequency = weft.ones(width, requires_grad=True)
        self.down = nn.Linear(width, 1)

    def forward(self, x: weft.Tensor) -> weft.Tensor:
        y: weft.Tensor = self.down(snake(self.up(x), self.frequency))
        return y


def main() -> None:
    net = Network(32)
    adam = weft.optim.Adam(net.parameters(), lr=0.02)

    @weft.compile
    def learn(x: weft.Tensor, y: weft.Tensor) -> None:
        adam.step(weft.backward(weft.mse_loss(net(x), y)))

    # The tensors are views of this array's columns, so refilling it gives them the next batch.
    batch = np.empty((128, 2), np.float32)
    x, y = weft.from_dlpack(batch[:, :1]), weft.from_dlpack(batch[:, 1:])
    random = np.random.default_rng(0)
    for _ in range(1000):
        batch[:, 0] = random.uniform(-3, 3, 128)
        batch[:, 1] = np.sin(2 * batch[:, 0])
        learn(x, y)

    with weft.NoGrad():
        guesses = net(x).numpy()
    error = float(np.abs(guesses - batch[:, 1:]).mean())
    print(f"the mean error is {error:.3f}")
    assert error < 0.1 and np.shares_memory(np.from_dlpack(x), batch)


if __name__ == "__main__":
    main()
