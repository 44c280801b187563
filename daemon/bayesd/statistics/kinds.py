"""Every kind of statistic. To add one, give it a folder beside these and a line in this list."""

from bayesd.statistics.counts.statistic import COUNTS
from bayesd.statistics.covariance.statistic import COVARIANCE
from bayesd.statistics.gaussian.statistic import GAUSSIAN

STATISTICS = [COUNTS, GAUSSIAN, COVARIANCE]
