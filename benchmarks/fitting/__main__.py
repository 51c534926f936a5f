"""Refits the shipped forecasts and the predictor from the kept measurements: python -m benchmarks.fitting"""

from benchmarks.fitting import experiments, forecast, predictor, transfer

forecast.fit()
transfer.fit()
experiments.main()
predictor.main()
