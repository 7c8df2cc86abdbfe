_target_: extrapolating.Extrapolating
share: 1.0
