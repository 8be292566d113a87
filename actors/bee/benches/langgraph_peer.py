"""LangGraph's side of `langgraph.rs`: one sample of one piece of work, with nodes that only add one.

    langgraph_peer.py step|journalled|fan FOLDER

Prints the milliseconds that 1,000 steps or children took, after a run that warms up and is not timed.
"""

import operator
import sqlite3
import sys
import time
from pathlib import Path
from typing import Annotated, TypedDict

# These are installed only in the benchmark's own environment.
from langgraph.checkpoint.sqlite import SqliteSaver  # type: ignore[import-not-found]
from langgraph.graph import END, START, StateGraph  # type: ignore[import-not-found]
from langgraph.types import Send  # type: ignore[import-not-found]


class Tally(TypedDict):
    total: Annotated[int, operator.add]


def milliseconds(work: str, size: int, database: Path) -> float:
    graph = StateGraph(Tally)
    graph.add_node("add", lambda _: {"total": 1})
    if work == "fan":
        graph.add_conditional_edges(START, lambda tally: [Send("add", tally)] * size)
    else:
        graph.add_edge(START, "add")
        graph.add_conditional_edges("add", lambda tally: "add" if tally["total"] < size else END)
    saver = None
    if work != "step":
        saver = SqliteSaver(sqlite3.connect(database, check_same_thread=False))
        saver.setup()
    program = graph.compile(checkpointer=saver)
    settings = {"recursion_limit": size + 1, "configurable": {"thread_id": "sample"}}
    began = time.perf_counter()
    total = program.invoke({"total": 0}, settings)["total"]
    took = time.perf_counter() - began
    if total != size:
        sys.exit(f"counted {total}, not {size}")
    return took * 1000


if __name__ == "__main__":
    work, folder = sys.argv[1], Path(sys.argv[2])
    milliseconds(work, 10, folder / "warm.sqlite")
    print(milliseconds(work, 1000, folder / "timed.sqlite"))
