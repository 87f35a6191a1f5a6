/** The workspaces that each workspace's source may import. docs/architecture.md gives the reasons. */
const mayImport = {
  'packages/runtime': [],
  'packages/protocol': [],
  'packages/log-engine': ['packages/runtime/src/core'],
  'packages/transport': ['packages/(protocol|runtime/src/core)'],
  'packages/metadata': ['packages/(protocol|transport|runtime/src/core)'],
  'packages/client': ['packages/(protocol|transport|runtime/src/core|log-engine/src/records)'],
  'packages/record-formats': ['packages/client'],
  'services/broker': ['packages/(log-engine|protocol|transport|metadata|runtime)'],
  'services/controller': ['packages/(log-engine|protocol|transport|metadata|runtime)'],
  'services/gateway': ['packages/(client|record-formats|runtime)'],
  'services/metrics': ['packages/(client|runtime)'],
  'packages/highwater': ['packages', 'services'],
};

export default {
  forbidden: [
    ...Object.entries(mayImport).map(([workspace, allowed]) => ({
      name: `imports-of-${workspace.replace('/', '-')}`,
      severity: 'error',
      from: { path: `^${workspace}/src/` },
      to: {
        path: '^(packages|services|test|bench|scripts)/',
        pathNot: [`${workspace}/src`, ...allowed].map((path) => `^${path}/`),
      },
    })),
    {
      name: 'workspaces-are-entered-by-name',
      severity: 'error',
      from: { path: '^((?:packages|services)/[^/]+)/src/' },
      to: { path: '^(packages|services)/', pathNot: ['^$1/', '/index\\.ts$'] },
    },
    {
      name: 'no-cycles',
      severity: 'error',
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ['type-only'] } },
    },
    { name: 'no-unresolved-imports', severity: 'error', from: {}, to: { couldNotResolve: true } },
  ],
  options: {
    doNotFollow: { path: 'node_modules' },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ['exports'], conditionNames: ['import', 'node', 'default'] },
  },
};
