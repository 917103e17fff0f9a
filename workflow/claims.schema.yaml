$schema: https://json-schema.org/draft/2020-12/schema
description: A claims file. docs/claims.md explains each key.
type: object
additionalProperties: false
required: [claims]
properties:
  format: {type: integer}
  source: &text {type: string, minLength: 1, maxLength: 1000}
  model: *text
  repo: *text
  revision: *text
  architecture: *text
  dtype: *text
  inputs: {$ref: inputs.schema.yaml}
  claims:
    type: array
    maxItems: 10000
    items:
      type: object
      additionalProperties: false
      required: [number, published]
      properties:
        id: *text
        number: *text
        plus: *text
        published: {type: [string, array], maxLength: 1000}
        among: {type: boolean}
        allowance: *text
        because: *text
        where: *text
        source: *text
        model: *text
        repo: *text
        revision: *text
        architecture: *text
        dtype: *text
        inputs: {$ref: inputs.schema.yaml}
