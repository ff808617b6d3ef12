site_name: multinomial
site_description: Multinomial logistic regression with R's formulas, in the style of statsmodels
use_directory_urls: false  # so that the built pages open from disk
hooks: [.ci/site_hooks.py]
watch: [multinomial, README.md, CONTRIBUTING.md, CHANGELOG.md]

# The hooks add the API reference, and put any page that isn't listed here under "More".
nav:
  - Home: index.md
  - Manual:
      - fitting.md
      - reading-results.md
      - files.md
      - formulas.md
      - separation.md
      - inference.md
      - effects.md
      - estimate.md
      - recipes.md
      - dose-response.md
      - standard-errors.md
      - imputation.md
      - table-one.md
      - tables.md
      - plots.md
      - ordinal.md
      - choice.md
      - choice-models.md
      - random-intercepts.md
      - lasso.md
      - prediction.md
      - models.md
      - storage.md
      - command.md
      - datasets.md
  - From other software:
      - coming-from-r.md
      - coming-from-statsmodels.md
      - coming-from-mlogit.md
  - Large data:
      - speed.md
      - dask.md
      - limits.md
  - The project:
      - architecture.md
      - methods.md
      - coverage.md
      - format.md
      - contributing.md
      - changelog.md

validation:
  absolute_links: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - tables
  - toc:
      permalink: true
      # GitHub's anchors.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.highlight
  - pymdownx.arithmatex:
      generic: true
      inline_syntax: [dollar]
      block_syntax: [dollar]
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
        - name: math
          class: arithmatex
          format: !!python/object/apply:pymdownx.arithmatex.arithmatex_fenced_format
            kwds: {mode: generic, tag: div}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Several parameters may share one entry, and **options are listed by name.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
