# The tools come from the active environment (the dev extra), so the hooks need no network.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, jupyter, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^multinomial/.*\.py$
        pass_filenames: false
