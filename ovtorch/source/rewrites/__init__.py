"""Passes that leave what a flat program computes, and change how it reads."""
