$schema: https://json-schema.org/draft/2020-12/schema
description: The settings of the report. docs/config.md explains each one.
type: object
additionalProperties: false
properties:
  title: {type: string, minLength: 1, maxLength: 200, default: The linear algebra inside a language model}
  author: # one line of text, or a list of people
    type: [string, array]
    maxLength: 200
    maxItems: 100
    default: ""
    items:
      type: [string, object]
      minLength: 1
      maxLength: 200
      additionalProperties: false
      required: [name]
      properties:
        name: &text {type: string, minLength: 1, maxLength: 200}
        orcid: *text
        affiliation: *text
  license: *text
  doi: *text
  date: *text
  publish: {type: boolean, default: false}
  chapters:
    type: array
    minItems: 1
    maxItems: 100
    uniqueItems: true
    items: {type: string}
    default: [vectors, dot-product, scores, matrices, sides, block, split, causes, cost, dimensions, series, compare, more, review]
  fonts: &path {type: string, minLength: 1, maxLength: 4000, pattern: '^[^\x00]*$', description: a path}
  article: *path
  appendix: {type: boolean} # of an article; it has one unless this is false
