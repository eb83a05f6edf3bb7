"""The program that the demo profiles: three steps with three different bounds, each for a given time."""

import os
import sys
import time


def main(seconds: float) -> None:
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The demo measures the roofs of one core.
    import numpy as np

    matrix, long, short = np.ones((600, 600)), np.ones((2, 1 << 24)), np.ones(2000)
    for step in (
        lambda: matrix @ matrix,
        lambda: np.add(long[0], long[1], out=long[0]),
        lambda: np.sqrt(short),
    ):
        end = time.process_time() + seconds
        while time.process_time() < end:
            step()


if __name__ == "__main__":
    main(float(sys.argv[1]))
