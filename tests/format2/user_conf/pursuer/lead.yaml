_target_: format2_classes.Lead
steps: 1.0
