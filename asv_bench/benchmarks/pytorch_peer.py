"""What people write for a PyTorch profile: json.load, and a loop that sums the products' FLOPs and time."""

import json
import sys


def products(path):
    with open(path) as file:  # noqa: PTH123
        events = json.load(file)["traceEvents"]
    flops, micros = {}, {}
    for event in events:
        if event.get("cat") == "cpu_op" and event["name"] == "aten::addmm":
            _bias, (rows, depth), (_depth, columns), *_ = event["args"]["Input Dims"]
            flops[event["args"]["External id"]] = 2 * rows * depth * columns
        elif event.get("cat") == "kernel":
            micros[event["args"]["External id"]] = event["dur"]
    return sum(flops.values()), sum(micros[call] for call in flops) / 1e6


if __name__ == "__main__":
    with open(sys.argv[2], "w") as answer:  # noqa: PTH123
        json.dump(products(sys.argv[1]), answer)
