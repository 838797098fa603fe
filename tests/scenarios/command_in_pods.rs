//! `warmpod exec`, `cp` and `port-forward`.
