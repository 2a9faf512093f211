"""The numbers that decide between candidates. Prices are in nats per row.

Each has a case in tests/test_selection.py that goes wrong without it. Simulations hardly notice a small change,
so check one on real tables, over several seeds and subsets of rows.
"""

# Whether a bend is there.

# Taken off every gain. The best of many candidates is flattered by about this much.
STANDARD_ERRORS = 2.0
# A fold's refit starts from the fit to all rows, and keeps this share of the optimism that AIC gives its numbers.
LEAK = 0.5

# The score.

# For each direction across a skeleton. Every real table has faint dependence, which adds up over directions.
DIRECTION_PRICE = 0.1
# For each further tip and direction. Any twig explains a few outlying rows.
TIP_PRICE = 0.025
# Strands closer than about twice this many times the noise are filling a sheet or a cloud.
CLEARANCE = 2.5
# Flaws cost this many times their share of the gain. Touring the clusters of a real table can double a gain.
ORDER_POWER = 6
# Flaws up to this are chance, and charging for them would let noise choose the degrees of freedom.
FREE_FLAWS = 0.01
# In nats, by which a gap must stand out from the next widest: one chance in two hundred.
GAP_SURPRISE = 5.3
# A limb of a thick tree is at least this long, in units of noise. A cloud's own outer rows make shorter ones.
LIMB = 4.0

# Whether a thin skeleton displaces the steady order.

# The score for each direction across it, above which a skeleton is thin beyond doubt.
CLEAR = 0.3
# The share of flaws, or of unexplained clutter, above which a skeleton is one of many that would do as well.
BROKEN = 0.045
# A length in units of noise. A skeleton that is this slender is no blur of a larger shape.
SLENDER = 40
# The rank agreement above which two orders are one.
SAME_ORDER = 0.95
# How much more an order counts in an average when it is the more reliable.
VOTE_POWER = 4

# Separate groups.

# A gap this many times the rows' own spread divides them.
GROUP_GAP = 1.5
# A group with this share of the rows is the table, and the others are outliers.
MAIN_GROUP = 2 / 3
