"""The log of transitions, which every source ends in and every method starts from, and how it is built."""

from unseen.transitions.episodes import GAP, NO_ACTION, NO_NEXT_ROW, NO_REWARD, REASONS
from unseen.transitions.log import IncompleteRows, Transitions

__all__ = ["GAP", "NO_ACTION", "NO_NEXT_ROW", "NO_REWARD", "REASONS", "IncompleteRows", "Transitions"]
