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
        architecture: *path
        dtype: {type: string}
        weights: {type: boolean}
        optional: {type: boolean}
        trust_remote_code: {type: boolean}
  compare:
    type: array
    maxItems: 200
    uniqueItems: true
    default: []
    items: {type: array, minItems: 2, maxItems: 2, items: {type: string}}
  inputs:
    # Further keys are allowed where a user's own step reads them.
    type: object
    properties:
      prompt: {type: string, minLength: 1, maxLength: 200000, default: The capital of France is}
      other_prompt: {type: string, minLength: 1, maxLength: 200000, default: The capital of Spain is}
      target: {type: string, minLength: 1, maxLength: 1000, default: " Paris"}
      words:
        type: array
        maxItems: 2000
        items: &word {type: string, minLength: 1, maxLength: 1000}
        default: [" Paris", " doctor", " king"]
      pairs:
        type: array
        maxItems: 2000
        items: &pair {type: array, minItems: 2, maxItems: 2, items: *word}
        default:
          - [" big", " large"]
          - [" big", " bag"]
          - [" doctor", " physician"]
          - [" doctor", " doctrine"]
          - [" Mike", " Michael"]
          - [" Mike", " Robert"]
      nicknames:
        type: array
        maxItems: 200
        items: *pair
        default:
          - [" Mike", " Michael"]
          - [" Dick", " Richard"]
          - [" Liz", " Elizabeth"]
          - [" Bob", " Robert"]
          - [" Bill", " William"]
          - [" Tom", " Thomas"]
          - [" Jim", " James"]
      sentences:
        type: array
        maxItems: 100
        items: {type: string, minLength: 1, maxLength: 200000}
        default:
          - I put my money in the bank
          - He opened an account at the bank
          - We fished from the river bank
          - The boat drifted toward the bank
      batches:
        type: array
        minItems: 1
        maxItems: 16
        uniqueItems: true
        items: {type: integer, minimum: 1, maximum: 4096}
        default: [1, 8]
      tokens:
        type: array
        minItems: 1
        maxItems: 16
        uniqueItems: true
        items: {type: integer, minimum: 1, maximum: 2097152}
        default: [1, 128, 2048, 8192]
  device: {type: string, default: cpu}
  threads: {type: integer, minimum: 1, maximum: 1024, default: 4}
  claims: {type: array, maxItems: 100, uniqueItems: true, items: *path, default: []}
  published_claims: {type: boolean, default: true}
  strict: {type: boolean, default: false}
  report:
    type: object
    additionalProperties: false
    properties:
      title: {type: string, minLength: 1, maxLength: 200, default: The linear algebra inside a language model}
      author: {type: string, maxLength: 200, default: ""}
      chapters:
        type: array
        minItems: 1
        maxItems: 100
        uniqueItems: true
        items: {type: string}
        default: [vectors, dot-product, scores, matrices, sides, cost, dimensions, compare, more, review]
      fonts: *path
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
