import json
import sys
import time
from importlib import import_module

from benchmarks.contenders import clock, start_clock

module, _, name = sys.argv[1].partition(".")
function = getattr(import_module(f"benchmarks.contenders.{module}"), name)
start_clock()
result = function(*sys.argv[2:])
print(json.dumps({"result": result, "seconds": time.perf_counter() - clock["started"]}))
