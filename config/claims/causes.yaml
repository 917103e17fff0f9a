# What TransformerLens's Exploratory Analysis Demo (TransformerLensOrg/TransformerLens at ea3989dd) gives for GPT-2, as
# read from the notebook's stored plots. Its Activation Patching in TransformerLens Demo (at df700e60) agrees.
source: TransformerLens, "Exploratory Analysis Demo", after Wang et al. (2022)
repo: openai-community/gpt2
revision: "607a30d783dfa663caf39e06633721c8d4cfcd7e"
dtype: float32
inputs:
  cases:
    - {prompt: "When John and Mary went to the shops, John gave the bag to", twin: "When John and Mary went to the shops, Mary gave the bag to", target: " Mary", rival: " John", bos: true}
    - {prompt: "When John and Mary went to the shops, Mary gave the bag to", twin: "When John and Mary went to the shops, John gave the bag to", target: " John", rival: " Mary", bos: true}
    - {prompt: "When Tom and James went to the park, James gave the ball to", twin: "When Tom and James went to the park, Tom gave the ball to", target: " Tom", rival: " James", bos: true}
    - {prompt: "When Tom and James went to the park, Tom gave the ball to", twin: "When Tom and James went to the park, James gave the ball to", target: " James", rival: " Tom", bos: true}
    - {prompt: "When Dan and Sid went to the shops, Sid gave an apple to", twin: "When Dan and Sid went to the shops, Dan gave an apple to", target: " Dan", rival: " Sid", bos: true}
    - {prompt: "When Dan and Sid went to the shops, Dan gave an apple to", twin: "When Dan and Sid went to the shops, Sid gave an apple to", target: " Sid", rival: " Dan", bos: true}
    - {prompt: "After Martin and Amy went to the park, Amy gave a drink to", twin: "After Martin and Amy went to the park, Martin gave a drink to", target: " Martin", rival: " Amy", bos: true}
    - {prompt: "After Martin and Amy went to the park, Martin gave a drink to", twin: "After Martin and Amy went to the park, Amy gave a drink to", target: " Amy", rival: " Martin", bos: true}
claims:
  - {id: patching/lead, number: 'patch_cases.lead', published: "3.5519"}
  - {id: patching/twin-lead, number: 'patch_cases.twin_lead', published: "-3.5519"}
  - {id: patching/head/10.7, number: 'patch_cases.blocks[10].heads[7]', published: "-0.4799"}
  - {id: patching/head/5.5, number: 'patch_cases.blocks[5].heads[5]', published: "0.3435"}
  - {id: patching/head/8.6, number: 'patch_cases.blocks[8].heads[6]', published: "0.3186", allowance: "0.00002", because: &edge "the value lies so near halfway between two printed ones that float32 rounding could decide"}
  - {id: patching/head/11.10, number: 'patch_cases.blocks[11].heads[10]', published: "-0.2782"}
  - {id: patching/head/8.10, number: 'patch_cases.blocks[8].heads[10]', published: "0.2779", allowance: "0.00002", because: *edge}
  - {id: patching/head/9.9, number: 'patch_cases.blocks[9].heads[9]', published: "0.2636"}
  - {id: patching/head/7.9, number: 'patch_cases.blocks[7].heads[9]', published: "0.1922", allowance: "0.00002", because: *edge}
  - {id: patching/head/6.9, number: 'patch_cases.blocks[6].heads[9]', published: "0.1303"}
  - {id: patching/head/7.3, number: 'patch_cases.blocks[7].heads[3]', published: "0.1242", allowance: "0.00002", because: *edge}
  - {id: patching/head/3.0, number: 'patch_cases.blocks[3].heads[0]', published: "0.1163", allowance: "0.00002", because: *edge}
  - {id: patching/stream/8/10, number: 'patch_cases.blocks[8].stream[10]', published: "0.6565", allowance: "0.00002", because: *edge}
  - {id: patching/stream/9/10, number: 'patch_cases.blocks[9].stream[10]', published: "0.0273"}
  - {id: patching/stream/8/14, number: 'patch_cases.blocks[8].stream[14]', published: "0.3187"}
  - {id: patching/stream/9/14, number: 'patch_cases.blocks[9].stream[14]', published: "0.9384"}
  - {id: copying/induction/5.1, number: 'copying.blocks[5].induction[1]', published: "0.9306"}
  - {id: copying/induction/6.9, number: 'copying.blocks[6].induction[9]', published: "0.9258"}
  - {id: copying/induction/5.5, number: 'copying.blocks[5].induction[5]', published: "0.9256"}
  - {id: copying/induction/7.10, number: 'copying.blocks[7].induction[10]', published: "0.9038"}
  - {id: copying/induction/7.2, number: 'copying.blocks[7].induction[2]', published: "0.8510"}
  - {id: copying/previous/4.11, number: 'copying.blocks[4].previous[11]', published: "0.9921", allowance: "0.00002", because: *edge}
  - {id: copying/duplicate/0.5, number: 'copying.blocks[0].duplicate[5]', published: "0.7035", allowance: "0.00002", because: *edge}
  - {id: copying/duplicate/3.0, number: 'copying.blocks[3].duplicate[0]', published: "0.6776"}
