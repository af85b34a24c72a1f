// Puts a graph's vertices in rows and lanes, so that no edge passes through one.

/**
 * Returns the vertices that can be reached, each before all that it leads to. Marks the edges for which that cannot
 * hold, which are those that close a loop, as `back`.
 */
function orderOf(vertices) {
  const order = [];
  const open = new Set();
  const seen = new Set();
  const visit = (vertex) => {
    seen.add(vertex);
    open.add(vertex);
    for (const edge of vertex.edges.toReversed()) {
      edge.back = open.has(edge.target);
      if (!seen.has(edge.target)) visit(edge.target);
    }
    open.delete(vertex);
    order.unshift(vertex);
  };
  visit(vertices[0]);
  return order;
}

const forward = (vertex) => vertex.edges.filter((edge) => !edge.back);

function rowsOf(order) {
  const rows = [];
  for (const vertex of order) {
    vertex.row = vertex.row ?? 0;
    for (const { target } of forward(vertex)) target.row = Math.max(target.row ?? 0, vertex.row + 1);
    rows[vertex.row] = [...rows[vertex.row] ?? [], vertex];
  }
  return rows;
}

/** Each edge keeps a lane until its target's row. The target takes the leftmost of the lanes that lead to it. */
function assignLanes(rows) {
  let lanes = [rows[0][0]];
  for (const row of rows) {
    for (const vertex of row) vertex.lane = lanes.indexOf(vertex);
    lanes = lanes.map((target) => row.includes(target) ? null : target);
    const edges = row.flatMap((vertex) => forward(vertex).map((edge, index) => ({ vertex, edge, index })));
    for (const { vertex, edge } of edges.sort((a, b) => a.index - b.index)) {
      for (edge.lane = vertex.lane; lanes[edge.lane];) edge.lane += 1;
      lanes[edge.lane] = edge.target;
    }
  }
}

/**
 * Takes vertices whose `edges` each have a `target`; the first is the start. Gives each vertex a `row` and a `lane`,
 * and each edge either a `lane` or `back`. Returns the rows.
 */
export function layOut(vertices) {
  const rows = rowsOf(orderOf(vertices));
  assignLanes(rows);
  return rows;
}
