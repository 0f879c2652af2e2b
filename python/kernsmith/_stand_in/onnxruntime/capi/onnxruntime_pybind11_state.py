"""The API, with the exceptions."""

from kernsmith import *
from kernsmith._errors import *
