/** Why a copy of a state might not behave as the state does. Its message holds none of the state's values. */
export class Inexact extends Error {}
