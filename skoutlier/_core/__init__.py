"""What all detectors share: validation, labels, calibration, reasons and adapters."""
