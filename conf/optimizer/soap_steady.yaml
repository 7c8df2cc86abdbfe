# More momentum. The paper's perceptrons, which feed on their own outputs, learn worse with it.
defaults:
  - soap
  - _self_

betas: [0.9, 0.99]
