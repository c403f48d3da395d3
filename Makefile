PYTHON ?= python3
BIN := .venv/bin
SCHEMA := docs/protocol.schema.json
JS := "src/**/*.{js,mjs,css}"

.PHONY: demo test test-unit test-browsers test-windows soak check format bench fuzz schema demo-recording clean require-python require-node

demo: .venv/.product
	@$(BIN)/avatar-bridge demo

test: .venv/.browser node_modules/.tools
	$(BIN)/pytest -q -n 2 -m "not soak"

# Needs no browser, Copilot CLI or Node.js.
test-unit: .venv/.tools
	$(BIN)/pytest -q -m "not soak" tests/unit

# Needs Xvfb, Firefox with geckodriver, and WebKitWebDriver. SCREENSHOTS=DIRECTORY saves screenshots.
test-browsers: .venv/.tools
	BROWSERS="$${BROWSERS:-firefox webkit}" $(BIN)/pytest -q tests/e2e/browsers

test-windows:
	tests/e2e/windows/run

# The tests that `make test` skips, including 50 random days in the real CLI. DAY_SEEDS=7 or DAY_SEEDS=1-5,99 selects others.
soak: .venv/.browser node_modules/.tools
	$(BIN)/pytest -q -n 2 -m soak

check: .venv/.tools node_modules/.sdk
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-cache
	for platform in linux win32 darwin; do $(BIN)/mypy --platform $$platform || exit; done
	npx json2ts --no-additionalProperties --input $(SCHEMA) --output src/avatar_bridge/web/wire.d.ts
	npx tsc --checkJs
	npx prettier --check $(JS)

format: .venv/.tools node_modules/.tools
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	npx prettier --log-level warn --write $(JS)

bench: .venv/.browser node_modules/.tools
	$(BIN)/pip install -q orjson  # the baseline of most rows
	$(BIN)/python -m bench $(ROWS)

# atheris has no wheel for Python 3.15, and building it needs clang with libFuzzer.
fuzz: .venv/.tools
	$(BIN)/pip install -q atheris
	for target in decoder team casting link review diffs markdown todos prompts decisions dialogs history; do \
		$(BIN)/python -m tests.support.fuzz $$target -max_total_time=120 || exit; done

schema: .venv/.product
	$(BIN)/python -c 'import json, avatar_bridge.schema.protocol as w; print(json.dumps(w.build_json_schema(), indent=1))' > $(SCHEMA)

demo-recording: .venv/.tools node_modules/.tools
	$(BIN)/python -m tests.support.lab.record_demo

clean:
	rm -rf .venv node_modules

require-python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null || { \
		echo "Python 3.15 or newer is required, but '$(PYTHON) --version' prints: $$($(PYTHON) --version 2>&1)" >&2; \
		echo "Put a newer one on the PATH, or name it: make PYTHON=python3.15" >&2; exit 1; }

# Without Node.js, the tests that need it are skipped.
require-node:
	@! command -v node >/dev/null || node -e 'process.exit(+(parseInt(process.versions.node) < 26))' || { \
		echo "Node.js 26 or newer is required, but 'node --version' prints: $$(node --version)" >&2; exit 1; }

.venv/.product: pyproject.toml src/avatar_bridge/common/version.py
	@$(MAKE) -s require-python
	@echo "Setting up .venv" >&2
	@$(PYTHON) -m venv --clear .venv
	@$(BIN)/pip install -q -e . >&2
	@touch $@

.venv/.tools: .venv/.product
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

.venv/.browser: .venv/.tools
	command -v chromium || $(BIN)/playwright install chromium || echo "No browser: the page's tests will be skipped."
	touch $@

node_modules/.tools: package.json | require-node
	npm install --no-package-lock --no-audit --no-fund && touch $@ || echo "No npm: the real CLI's tests will be skipped."

# The extension is checked against the types that the pinned CLI unpacks when it first starts.
node_modules/.sdk: node_modules/.tools
	rm -rf $@ node_modules/.cache
	HOME="$$PWD/node_modules/.cache" XDG_CACHE_HOME="$$PWD/node_modules/.cache" COPILOT_OFFLINE=true \
		node_modules/@github/copilot-*-*/copilot --help > /dev/null
	cp -R "$$(find node_modules/.cache -type d -name copilot-sdk -prune | head -1)" $@
