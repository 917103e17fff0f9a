# What TransformerLens's Exploratory Analysis Demo (TransformerLensOrg/TransformerLens at ea3989dd) gives for GPT-2.
# It follows Wang et al., "Interpretability in the Wild", 2022. The demo moves each head's value bias into the block's
# bias, which shifts a head's share by up to 0.004.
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
  - {id: names/lead/1, number: 'cases.cases[0].lead', published: "3.337"}
  - {id: names/lead/2, number: 'cases.cases[1].lead', published: "3.202"}
  - {id: names/lead/3, number: 'cases.cases[2].lead', published: "2.709", allowance: "0.0001", because: &edge "the value lies so near halfway between two printed ones that float32 rounding could decide"}
  - {id: names/lead/4, number: 'cases.cases[3].lead', published: "3.797", allowance: "0.0001", because: *edge}
  - {id: names/lead/5, number: 'cases.cases[4].lead', published: "1.720"}
  - {id: names/lead/6, number: 'cases.cases[5].lead', published: "5.281"}
  - {id: names/lead/7, number: 'cases.cases[6].lead', published: "2.601"}
  - {id: names/lead/8, number: 'cases.cases[7].lead', published: "5.767", allowance: "0.0001", because: *edge}
  - {id: names/lead/mean, number: cases.mean.lead, published: "3.552"}
  - {id: names/attention/9, number: 'cases.mean.blocks[9].mixer', published: "4.565", allowance: "0.0001", because: *edge}
  - {id: names/attention/10, number: 'cases.mean.blocks[10].mixer', published: "-0.412"}
  - {id: names/attention/11, number: 'cases.mean.blocks[11].mixer', published: "-1.442"}
  - {id: names/head/9.9, number: 'cases.mean.blocks[9].heads[9]', published: "2.99"}
  - {id: names/head/9.6, number: 'cases.mean.blocks[9].heads[6]', published: "1.38"}
  - {id: names/head/10.7, number: 'cases.mean.blocks[10].heads[7]', published: "-1.90"}
  - {id: names/head/11.10, number: 'cases.mean.blocks[11].heads[10]', published: "-0.97"}
