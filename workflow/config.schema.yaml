$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of a run. docs/config.md explains each one.
type: object
additionalProperties: false
properties:
  models:
    type: array
    minItems: 1
    maxItems: 200
    default: []
    items:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name:
          type: string
          maxLength: 60
          pattern: '^\w([\w.+ -]*[\w+-])?$(?!\n)'
          description: made of letters, digits, spaces and . _ + -, starting with a letter or digit, as it names a folder
        repo: {type: string, minLength: 1, maxLength: 300}
        revision: &revision
          type: string
          maxLength: 100
          pattern: '^ *(?!.*\.\.)\w[\w./+@=-]* *$(?!\n)'
          description: a branch, a tag or a commit
        revisions: {type: array, minItems: 1, maxItems: 200, uniqueItems: true, items: *revision}
        path: &path {type: string, minLength: 1, maxLength: 4000, pattern: '^[^\x00]*$', description: a path}
        file: *path
        subfolder: *path
        base: {type: string, minLength: 1, maxLength: 300}
        architecture: *path
        dtype: {type: string}
        steps: {type: array, maxItems: 1000, items: {type: string}}
        weights: {type: boolean}
        optional: {type: boolean}
        trust_remote_code: {type: boolean}
  compare:
    type: array
    maxItems: 200
    uniqueItems: true
    default: []
    items: {type: array, minItems: 2, maxItems: 2, items: {type: string}}
  compare_text: *path
  compare_costs: {type: boolean, default: false}
  inputs: {$ref: inputs.schema.yaml}
  track:
    type: array
    maxItems: 24
    uniqueItems: true
    items: {type: string, minLength: 1, maxLength: 1000}
    default: [surprise.loss, copying.second_loss, copying.best_induction, rank.target.probability, cases.accuracy]
  device: {type: string, default: cpu}
  threads: {type: integer, minimum: 1, maximum: 1024, default: 2}
  memory_gb: {type: number, minimum: 0.1, maximum: 100000}
  claims: {type: array, maxItems: 100, uniqueItems: true, items: *path, default: []}
  published_claims: {type: boolean, default: true}
  strict: {type: boolean, default: false}
  report: {$ref: report.schema.yaml}
  export:
    type: object
    default: {}
    additionalProperties:
      type: object
      additionalProperties: false
      required: [number]
      properties:
        model: {type: string}
        number: {type: string, minLength: 1}
        format: {type: string, maxLength: 12}
