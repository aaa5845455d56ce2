PYTHON ?= python3
VENV ?= .venv
FUZZ_SECONDS ?= 20
PIP = -m pip install --quiet --disable-pip-version-check

.PHONY: demo test bench fuzz

demo: .venv-demo/bin/python
	$< $(PIP) .
	.venv-demo/bin/recordsmith demo

test: $(VENV)/bin/python
	$< $(PIP) '.[test,cloud,dask,devkit,heic,tables]'
	$< -m pytest -n 2 --dist loadgroup $(PYTEST_OPTIONS)

bench: .venv-bench/bin/python
	$< $(PIP) '.[test,dask,tables]' -r benchmarks/requirements.txt
	$< -m benchmarks $(JOBS)

fuzz:
	mkdir -p build/corpus
	clang++ -std=c++17 -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
		$(addprefix native/,fuzz.cpp alike.cpp crc.cpp decode.cpp framing.cpp jpeg_check.cpp) \
		-o build/fuzz
	build/fuzz -max_total_time=$(FUZZ_SECONDS) -max_len=2048 -verbosity=0 -print_final_stats=1 \
		-artifact_prefix=build/ build/corpus

%/bin/python:
	$(PYTHON) -m venv $*
