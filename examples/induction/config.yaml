models:
  - name: run
    path: run
    steps: [surprise, copying]
threads: 1
published_claims: false
report:
  title: Induction heads forming
  chapters: [series]
