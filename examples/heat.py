"""Heat spreading from one hot edge of a plate, with two stencil kernels that swap arrays."""

import mlarray as ml
from mlarray import stencil


def diffusion(source: ml.MLArray, target: ml.MLArray, rate: float) -> stencil.Kernel:
    u = stencil.field(source)
    laplacian = u[-1, 0] + u[1, 0] + u[0, -1] + u[0, 1] - 4 * u[0, 0]
    return stencil.Kernel(u[0, 0] + rate * laplacian, out=target)


def settle(side: int = 33, steps: int = 2000) -> ml.MLArray:
    plate = ml.zeros((side, side), dtype="float32")
    plate[0] = 100  # kernels write only the interior, so the edges keep their temperatures
    first, second = stencil.padded(plate), stencil.padded(plate)
    forth, back = diffusion(first, second, 0.24), diffusion(second, first, 0.24)
    for _ in range(steps // 2):
        forth()
        back()
    return first


if __name__ == "__main__":
    print(f"The centre settles at {settle()[16, 16]:.1f} degrees; by symmetry, it should be 25.")
