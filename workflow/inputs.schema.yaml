$schema: https://json-schema.org/draft/2020-12/schema
description: What the steps read. docs/config.md explains each input.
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
  senses: {type: array, maxItems: 100, items: *word} # one label for each sentence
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
