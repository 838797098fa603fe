"""Does before the lease what would slow down its first plot or table: imports, the font cache, a first drawing."""

import gc
import io

import matplotlib.pyplot as plt
import pandas


def run() -> None:
    frame = pandas.DataFrame({"x": [1, 2]})
    frame.to_html()
    frame.plot(title="warm")
    plt.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    plt.close("all")
    gc.collect()
