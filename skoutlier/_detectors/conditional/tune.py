from types import SimpleNamespace
P = SimpleNamespace(rank=0.3, mfloor=0.2, rare=1.5, rarec=1.0, typo=8.0, miss=0.7, floor=0.02, gfloor=0.02, ffloor=0.005, alpha=0.3,
  b=0.25, bl=0.4, second=0.3, pairs=6, leaf=4, tries=6, sig=8.0, mode=0, tail=0.01, tailn=20, inner=8, cap=2.0, est=1.0, depth=14, rows=4096, fence=4, mw=1.0, own=0.1)
