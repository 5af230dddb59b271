"""Where LogDriver keeps files: DC/SERVICE/logs/YYYYMMDD/HH/COMPONENT/STAGE, by the hour in UTC."""

import time

HOUR_SECONDS = 3600


def logs_directory(dc: str, service: str) -> str:
    return f"{dc}/{service}/logs"


def data_directory(hour: int, component: str) -> str:
    """Within the logs directory. `hour` counts from the epoch."""
    return f"{time.strftime('%Y%m%d/%H', time.gmtime(hour * HOUR_SECONDS))}/{component}/data"
