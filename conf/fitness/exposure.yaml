defaults:
  - /schema/RunExposure@_here_
