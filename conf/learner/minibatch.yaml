defaults:
  - /schema/MinibatchLearner@_here_
  - /optimizer@_global_.optimizer: soap
