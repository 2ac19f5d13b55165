# The manual as a site:
#   mkdocs serve --config-file docs/mkdocs.yml
#   mkdocs build --config-file docs/mkdocs.yml --site-dir FOLDER    # outside the checkout
site_name: nearclass
theme:
  name: readthedocs
  highlightjs: false  # which the pages would fetch from another site
  navigation_depth: 3
extra_css: [docs/site.css]
use_directory_urls: false

# The site is laid out as the repository is, so that one link works in both.
docs_dir: ..
exclude_docs: |
  /*
  !/README.md
  !/CHANGELOG.md
  !/LICENSE*
  !/benchmarks/README.md
  !/docs/**/*.md
  !/docs/figures/*
  !/docs/site.css
  # The theme's own files
  !/css/**
  !/img/*
  !/js/*

nav:
  - Home: README.md
  - Tutorials:
      - docs/tutorials/names.md
      - docs/tutorials/photos.md
      - docs/tutorials/zero-shot.md
  - Jobs:
      - docs/jobs/fit.md
      - docs/jobs/label.md
      - docs/jobs/audit.md
      - docs/jobs/sort.md
      - docs/jobs/scale.md
      - docs/jobs/search.md
  - Reference:
      - docs/reference/command-line.md
      - docs/reference/python.md
      - docs/reference/inputs.md
      - docs/reference/networks.md
      - docs/model-format.md
  - Methods:
      - docs/methods/adaptation.md
      - docs/methods/nbnn.md
      - docs/methods/zero-shot.md
  - Results:
      - docs/results/accuracy.md
      - docs/results/speed.md
      - docs/results/papers.md
  - Project:
      - CHANGELOG.md
      - docs/development.md
      - benchmarks/README.md

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../python]
          options:
            # One entry of a docstring may describe several parameters, as in "crop, scale: ...".
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false
