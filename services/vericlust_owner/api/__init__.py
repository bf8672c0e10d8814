"""Answers the requests of clients and operators."""

from vericlust_owner.api.admin import AdminApi
from vericlust_owner.api.datasets import DatasetApi
from vericlust_owner.api.jobs import JobApi
from vericlust_owner.api.monitoring import MonitoringApi
from vericlust_owner.api.questions import QuestionApi
from vericlust_owner.api.requests import Caller, RequestHandler
from vericlust_owner.api.studies import StudyApi
from vericlust_owner.api.tokens import TokenApi
from vericlust_owner.api.transfers import TransferApi
from vericlust_owner.api.watching import WatchApi
from vericlust_owner.api.webhooks import WebhookApi

__all__ = [
    "AdminApi",
    "Caller",
    "DatasetApi",
    "JobApi",
    "MonitoringApi",
    "QuestionApi",
    "RequestHandler",
    "StudyApi",
    "TokenApi",
    "TransferApi",
    "WatchApi",
    "WebhookApi",
]
