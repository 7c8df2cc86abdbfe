name: optuna
best_params:
  gnarl.weight_noise: 1.5727840495586292
best_value: -1.0469675928442221
