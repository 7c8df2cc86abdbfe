defaults:
  - /schema/Soap@_here_
