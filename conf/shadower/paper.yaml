defaults:
  - /schema/PaperShadower@_here_
