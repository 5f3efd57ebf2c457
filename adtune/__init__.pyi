# For editors and type checkers, which cannot follow the imports that __init__.py makes on first use.

from adtune.api.cohort import cohort as cohort
from adtune.api.dashboard import dashboard as dashboard
from adtune.api.demo import demo as demo
from adtune.api.evaluate import evaluate as evaluate
from adtune.api.explain import explain as explain
from adtune.api.export import export as export
from adtune.api.import_cohort import import_cohort as import_cohort
from adtune.api.phantom import phantom as phantom
from adtune.api.predict import predict as predict
from adtune.api.report import report as report
from adtune.api.reproduce import reproduce as reproduce
from adtune.api.search import search as search
from adtune.api.status import status as status
from adtune.errors import InputError as InputError
from adtune.errors import RunError as RunError
