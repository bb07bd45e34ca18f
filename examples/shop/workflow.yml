# A GitHub Actions workflow that runs this suite. Copy it to .github/workflows/.
name: DNS tests
on: [pull_request]
permissions:
  contents: read
jobs:
  dns:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - uses: helm/kind-action@v1
      # In your own repository, install corepy from wherever you keep it.
      - run: pip install . pytest pytest-xdist
      - run: corepy up --yes
      - run: pytest examples/shop -n 4
