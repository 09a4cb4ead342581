/** One line of a run's result. */
export interface Check {
  readonly text: string;
  readonly holds: boolean;
}
