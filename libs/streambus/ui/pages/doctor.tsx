import { useQuery } from '../query.js';
import { Badge, Card, Heading, Loaded, Text } from '../parts/basics.js';
import { Table } from '../parts/table.js';

export function DoctorPage() {
  return (
    <>
      <Heading title="Doctor" note="Redis's settings and the namespace, each finding with its remedy." />
      <Loaded query={useQuery('doctor', {}, 10_000)}>
        {({ safe, findings }) => (
          <Card title={safe ? 'Nothing was found that can lose events' : 'What is marked "danger" can lose events'}>
            <Table
              rows={findings}
              keyOf={({ check, message }) => check + message}
              empty="No findings."
              columns={{
                Level: ({ level }) => <Badge state={level} />,
                Check: ({ check }) => <b>{check}</b>,
                Finding: ({ message, remedy }) => (
                  <>
                    <Text>{message}</Text>
                    {remedy && (
                      <p class="muted">
                        <Text>{`→ ${remedy}`}</Text>
                      </p>
                    )}
                  </>
                ),
              }}
            />
          </Card>
        )}
      </Loaded>
    </>
  );
}
