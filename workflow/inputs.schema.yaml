$schema: https://json-schema.org/draft/2020-12/schema
description: What the steps read. docs/config.md explains each input.
# Further keys are allowed where a user's own step reads them.
type: object
properties:
  prompt: {type: string, minLength: 1, maxLength: 200000, default: The capital of France is}
  other_prompt: {type: string, minLength: 1, maxLength: 200000, default: The capital of Spain is}
  target: {type: string, minLength: 1, maxLength: 1000, default: " Paris"}
  rival: {type: string, minLength: 1, maxLength: 1000}
  # The default prompt's twin is in steps/patch.py: no other prompt has one.
  twin: {type: string, minLength: 1, maxLength: 200000}
  text:
    type: string
    minLength: 1
    maxLength: 200000
    default: >-
      A colony of bumblebees lived under the shed. When the shed came down, the colony of bumblebees moved on.
  heads:
    type: array
    maxItems: 2000
    uniqueItems: true
    items: {type: string, pattern: '^[0-9]{1,4}\.[0-9]{1,4}$', description: "a block and a head, such as 9.6"}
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
  cases:
    type: [array, object]
    # As a file.
    additionalProperties: false
    required: [file]
    properties:
      file: {type: string, minLength: 1}
      join: {type: string, maxLength: 100}
      bos: {type: boolean}
      columns:
        type: object
        additionalProperties: false
        properties:
          {prompt: *word, target: *word, rival: *word, target_id: *word, rival_id: *word, twin: *word, condition: *word, bos: *word}
    # As a list.
    maxItems: 1000
    items:
      type: object
      additionalProperties: false
      required: [prompt]
      if: {not: {required: [target_id]}}
      then: {required: [prompt, target]}
      properties:
        prompt: {type: string, minLength: 1, maxLength: 200000}
        target: *word
        rival: *word
        target_id: &id {type: integer, minimum: 0, maximum: 999999999}
        rival_id: *id
        twin: {type: string, minLength: 1, maxLength: 200000}
        condition: *word
        bos: {type: boolean}
    # From TransformerLens's Exploratory Analysis Demo, after Wang et al., "Interpretability in the Wild", 2022.
    default:
      - {prompt: "When John and Mary went to the shops, John gave the bag to", twin: "When John and Mary went to the shops, Mary gave the bag to", target: " Mary", rival: " John", bos: true}
      - {prompt: "When John and Mary went to the shops, Mary gave the bag to", twin: "When John and Mary went to the shops, John gave the bag to", target: " John", rival: " Mary", bos: true}
      - {prompt: "When Tom and James went to the park, James gave the ball to", twin: "When Tom and James went to the park, Tom gave the ball to", target: " Tom", rival: " James", bos: true}
      - {prompt: "When Tom and James went to the park, Tom gave the ball to", twin: "When Tom and James went to the park, James gave the ball to", target: " James", rival: " Tom", bos: true}
      - {prompt: "When Dan and Sid went to the shops, Sid gave an apple to", twin: "When Dan and Sid went to the shops, Dan gave an apple to", target: " Dan", rival: " Sid", bos: true}
      - {prompt: "When Dan and Sid went to the shops, Dan gave an apple to", twin: "When Dan and Sid went to the shops, Sid gave an apple to", target: " Sid", rival: " Dan", bos: true}
      - {prompt: "After Martin and Amy went to the park, Amy gave a drink to", twin: "After Martin and Amy went to the park, Martin gave a drink to", target: " Martin", rival: " Amy", bos: true}
      - {prompt: "After Martin and Amy went to the park, Martin gave a drink to", twin: "After Martin and Amy went to the park, Amy gave a drink to", target: " Amy", rival: " Martin", bos: true}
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
