defaults:
  - /schema/OnlineLearner@_here_
