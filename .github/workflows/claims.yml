# Gates a merge on the claims. docs/ci.md says how to use it in another repository.
name: claims
on: [push, pull_request]
permissions:
  contents: read
jobs:
  claims:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    env:
      PAPERCLAIMS_STORE: ${{ github.workspace }}/.store
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install .
      # Entries are content-addressed, so any earlier store is safe to start from.
      - uses: actions/cache/restore@v4
        with:
          path: .store
          key: paperclaims-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: paperclaims-
      - run: paperclaims -q --require-all --junitxml report/junit.xml
      - if: always()
        uses: actions/cache/save@v4
        with:
          path: .store
          key: paperclaims-${{ github.run_id }}-${{ github.run_attempt }}
      - if: always()
        run: cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: claim-report
          path: report
