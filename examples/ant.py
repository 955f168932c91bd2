"""An artificial ant on a broken trail. Its leaves are actions, and a branch runs only one side."""

import argparse
import random

from deap import base, creator, gp, tools

import deap_gepx as gx

TRAIL = [
    ".####...........",
    "....#...........",
    "....#..###.##...",
    "....#..#.....#..",
    ".....##......#..",
    "................",
    ".............#..",
    "..##.#.##....#..",
    ".#.......#.##...",
    ".#..............",
    "................",
    ".#..##.###......",
    "..#.............",
]
FOOD = {complex(x, y) for y, row in enumerate(TRAIL) for x, cell in enumerate(row) if cell == "#"}
MOVES = 200


class Ant:
    def run(self, routine):
        self.place, self.heading, self.moves, self.food = 0j, 1, 0, set(FOOD)
        while self.moves < MOVES and self.food:
            routine()
        return len(FOOD) - len(self.food)

    def left(self):
        self.heading, self.moves = self.heading * -1j, self.moves + 1

    def right(self):
        self.heading, self.moves = self.heading * 1j, self.moves + 1

    def forward(self):
        self.place, self.moves = self.place + self.heading, self.moves + 1
        if self.moves <= MOVES:
            self.food.discard(self.place)

    def if_food_ahead(self, then, otherwise):
        return lambda: then() if self.place + self.heading in self.food else otherwise()


def both(first, second):
    return lambda: (first(), second())


creator.create("FitnessMax", base.Fitness, weights=(1.0,))
creator.create("Individual", gx.BinaryChromosome, fitness=creator.FitnessMax)


def main():
    ant, pset = Ant(), gp.PrimitiveSet("MAIN", 0)
    for function in (ant.if_food_ahead, both):
        pset.addPrimitive(function, 2)
    for action in (ant.left, ant.right, ant.forward):
        pset.addTerminal(action)
    toolbox = gx.make_toolbox(creator.Individual, pset, lambda each: (ant.run(gx.compile(each)),))
    best = tools.HallOfFame(1)
    gx.eaGEP(toolbox.population(1000), toolbox, 100, halloffame=best, target=len(FOOD))
    print("routine:", best[0])
    print("share of the food eaten:", best[0].fitness.values[0] / len(FOOD))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
